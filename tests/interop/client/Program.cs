// Client PID: has Microsoft's client send each of CollectTracing2 to 6 to a process, in that order.
// tests/interop/test_ipc_bytes.py asks braid for the same sessions.

using System.Diagnostics.Tracing;
using Microsoft.Diagnostics.NETCore.Client;

const int BufferMb = 7;
const long NamesOnly = 0x18;

var client = new DiagnosticsClient(int.Parse(args[0]));
var arguments = new Dictionary<string, string> { ["k"] = "v", ["größe"] = "2" };

EventPipeProvider[] Providers(EventPipeProviderEventFilter filter = null) =>
[
    new("Shop-\U0001F6D2", EventLevel.Verbose, unchecked((long)0x8000000000000001), arguments, filter),
    new("Microsoft-Windows-DotNETRuntime", EventLevel.Verbose, 0x18),
];

var filtered = Providers(new EventPipeProviderEventFilter(true, [3, 300]));
EventPipeSessionConfiguration[] configurations =
[
    new(Providers(), BufferMb, requestRundown: true, requestStackwalk: true),
    new(Providers(), BufferMb, requestRundown: false, requestStackwalk: false),
    new(Providers(), BufferMb, NamesOnly, true),
    new(filtered, BufferMb, NamesOnly, true),
    new(filtered, BufferMb, NamesOnly, true, EventPipeBufferingMode.Block),
];
foreach (EventPipeSessionConfiguration configuration in configurations)
    client.StartEventPipeSession(configuration).Dispose();
