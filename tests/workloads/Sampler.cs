using System.Diagnostics.Tracing;

namespace Workloads;

/// <summary>Makes the runtime fire a little of everything, and writes fields of every type.</summary>
sealed class Sampler : Scenario
{
    [EventSource(Name = "Braid-Sampler")]
    sealed class Source : EventSource
    {
        [Event(1)]
        public void Kinds(string text, bool flag, sbyte small, ulong large, double real, Guid id, DateTime when) =>
            WriteEvent(1, text, flag, small, large, real, id, when);
    }

    readonly Source source = new();
    readonly EventSource described = new("Braid-Described");

    public override Result Run(Options options)
    {
        var id = new Guid("01020304-0506-0708-090a-0b0c0d0e0f10");
        EventSource.SetCurrentThreadActivityId(id);
        source.Kinds("caf\u00e9 \u001b[2J", true, -5, ulong.MaxValue, 0.1, id, new DateTime(2024, 2, 29, 1, 2, 3, DateTimeKind.Utc));
        described.Write("Nested", new { Size = 7, Inner = new { Name = "x" }, Last = 2.5 });
        EventSource.SetCurrentThreadActivityId(Guid.Empty);
        Throw();
        Contend();
        GC.KeepAlive(new byte[200_000]);
        GC.KeepAlive(System.Reflection.Assembly.Load("System.Xml.Linq"));
        GC.Collect();
        GC.WaitForPendingFinalizers();
        return new Result();
    }

    static void Throw()
    {
        try
        {
            throw new InvalidOperationException("on purpose");
        }
        catch (InvalidOperationException)
        {
        }
    }

    static void Contend()
    {
        var gate = new object();
        Task waiter;
        lock (gate)
        {
            long before = Monitor.LockContentionCount;
            waiter = Task.Run(() => { lock (gate) { } });
            while (Monitor.LockContentionCount == before)
                Thread.Sleep(1);
        }
        waiter.Wait();
    }
}
