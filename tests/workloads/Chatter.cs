using System.Diagnostics.Tracing;

namespace Workloads;

/// <summary>Threads that write events and wake each other, with a GC every 500 turns. gcs=100</summary>
sealed class Chatter : Scenario
{
    [EventSource(Name = "Braid-Chatter")]
    sealed class Source : EventSource
    {
        [Event(1)]
        public void Step(int number) => WriteEvent(1, number);
    }

    readonly Source source = new();
    const int TurnsBetweenGcs = 500;

    public override Result Run(Options options)
    {
        int wanted = options.Int("gcs", 100) * TurnsBetweenGcs, taken = 0;
        AutoResetEvent[] turns = { new(true), new(false), new(false) };
        var threads = Enumerable.Range(0, turns.Length).Select(me => new Thread(() =>
        {
            for (bool more = true; more; turns[(me + 1) % turns.Length].Set())
            {
                turns[me].WaitOne();
                for (int i = 0; i < 4; i++)
                    source.Step(i);
                if (++taken % TurnsBetweenGcs == 0)
                    GC.Collect(0);
                more = taken < wanted;
            }
        })).ToList();
        threads.ForEach(thread => thread.Start());
        threads.ForEach(thread => thread.Join());
        return new Result { ["turns"] = taken };
    }
}
