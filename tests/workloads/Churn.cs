namespace Workloads;

/// <summary>
/// Allocates against a live heap, so that the runtime starts collections of its own, and asks for
/// background collections. gcs=20 (at least so many) background=0 live_mb=32 threads=1
/// foreground=0 (if set, it goes on asking until a collection has come in the middle of one)
/// </summary>
sealed class Churn : Scenario
{
    const int ObjectsInOneMegabyte = 32768;
    object[] live;

    public override void Prepare(Options options)
    {
        live = new object[options.Int("live_mb", 32) * ObjectsInOneMegabyte];
        for (int i = 0; i < live.Length; i++)
            live[i] = new object();
        GC.Collect();
    }

    static long Background => GC.GetGCMemoryInfo(GCKind.Background).Index;

    void AllocateWhile(Func<bool> wanted)
    {
        var recent = new object[1024];
        for (int round = 0; wanted() && !Stopping; round++)
        {
            for (int i = 0; i < recent.Length; i++)
                recent[i] = new byte[1000];
            live[round % live.Length] = new object();
        }
    }

    // Returns whether another collection came while it ran.
    bool CollectInTheBackground()
    {
        long previous = Background;
        GC.Collect(2, GCCollectionMode.Forced, blocking: false);
        int atStart = GC.CollectionCount(0), latest = atStart;
        var inTime = For(10);
        AllocateWhile(() =>
        {
            int count = GC.CollectionCount(0);
            if (Background != previous || !inTime())
                return false;
            latest = count;
            return true;
        });
        return latest > atStart;
    }

    public override Result Run(Options options)
    {
        int before = GC.CollectionCount(0), wanted = before + options.Int("gcs", 20);
        bool lacksForeground = options.Bool("foreground");
        for (int left = options.Int("background", 0); left > 0 || (lacksForeground && left > -30); left--)
            lacksForeground &= !CollectInTheBackground();
        var threads = Enumerable.Range(0, options.Int("threads", 1))
            .Select(_ => new Thread(() => AllocateWhile(() => GC.CollectionCount(0) < wanted)))
            .ToList();
        threads.ForEach(thread => thread.Start());
        threads.ForEach(thread => thread.Join());
        // A blocking collection waits for a background one that is still running.
        GC.Collect();
        var last = GC.GetGCMemoryInfo(GCKind.FullBlocking);
        return new Result
        {
            ["first"] = before + 1,
            ["last"] = last.Index,
            ["promoted"] = last.PromotedBytes,
        };
    }
}
