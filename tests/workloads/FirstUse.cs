using System.Buffers;
using System.Diagnostics.Tracing;

namespace Workloads;

/// <summary>
/// Makes its first use of ArrayPool a while after it was asked for the runtime's counters, says
/// "used", and ends with its input. Run it without --controlled, which uses the pool. delay_ms=0
/// </summary>
sealed class FirstUse : Scenario
{
    static EventSource Find(string name) => EventSource.GetSources().FirstOrDefault(source => source.Name == name);

    public override Result Run(Options options)
    {
        int delayMs = options.Int("delay_ms", 0);
        bool unused = Find("System.Buffers.ArrayPoolEventSource") == null;
        for (EventSource runtime = Find("System.Runtime"); !runtime.IsEnabled();)
            Thread.Sleep(2);
        Thread.Sleep(delayMs);
        ArrayPool<char>.Shared.Rent(256);
        Say("used", new Result { ["first"] = unused });
        Console.ReadLine();
        return new EnabledSources().Run(options);
    }
}
