using System.Diagnostics.Tracing;

namespace Workloads;

/// <summary>Threads that allocate, write events and wake each other, until there were gcs=100.</summary>
sealed class Chatter : Scenario
{
    [EventSource(Name = "Braid-Chatter")]
    sealed class Source : EventSource
    {
        [Event(1)]
        public void Step(int number) => WriteEvent(1, number);
    }

    readonly Source source = new();
    object latest;

    public override Result Run(Options options)
    {
        int wanted = GC.CollectionCount(0) + options.Int("gcs", 100);
        AutoResetEvent[] turns = { new(true), new(false), new(false) };
        var threads = Enumerable.Range(0, turns.Length).Select(me => new Thread(() =>
        {
            for (bool more = true; more; turns[(me + 1) % turns.Length].Set())
            {
                turns[me].WaitOne();
                latest = new byte[8000];
                for (int i = 0; i < 2; i++)
                    source.Step(i);
                more = GC.CollectionCount(0) < wanted;
            }
        })).ToList();
        threads.ForEach(thread => thread.Start());
        threads.ForEach(thread => thread.Join());
        return new Result { ["allocated"] = latest != null };
    }
}
