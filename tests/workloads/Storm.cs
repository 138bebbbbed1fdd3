namespace Workloads;

/// <summary>
/// Throws and catches on many threads, which also makes collections. threads=64 seconds=3
/// </summary>
sealed class Storm : Scenario
{
    public override Result Run(Options options)
    {
        int before = GC.CollectionCount(0);
        long thrown = 0;
        using var gate = new ManualResetEventSlim();
        Func<bool> running = null;
        var threads = new Thread[options.Int("threads", 64)];
        for (int i = 0; i < threads.Length; i++)
        {
            threads[i] = new Thread(() =>
            {
                for (gate.Wait(); running(); Interlocked.Increment(ref thrown))
                    Throwing.ThrowAndCatch(new string('x', 400));
            }, 256 << 10);
            threads[i].Start();
        }
        running = For(options.Double("seconds", 3));
        gate.Set();
        Array.ForEach(threads, thread => thread.Join());
        int after = GC.CollectionCount(0);
        return new Result { ["thrown"] = thrown, ["first"] = before + 1, ["last"] = after };
    }
}
