using System.Runtime.InteropServices;

namespace Workloads;

/// <summary>
/// Takes native memory and says "grown". Then many threads throw large exceptions flat out, while
/// the main one forces collections. grow_mb=0 threads=64 seconds=3 gcs=0
/// </summary>
sealed class Overflow : Scenario
{
    static void Grow(int megabytes)
    {
        const int Megabyte = 1 << 20;
        for (; megabytes > 0; megabytes--)
        {
            IntPtr block = Marshal.AllocHGlobal(Megabyte);
            for (int offset = 0; offset < Megabyte; offset += Environment.SystemPageSize)
                Marshal.WriteByte(block, offset, 1);
        }
    }

    public override Result Run(Options options)
    {
        Grow(options.Int("grow_mb", 0));
        Say("grown");
        int before = GC.CollectionCount(0);
        long thrown = 0;
        string message = new('m', 4000);
        var running = For(options.Double("seconds", 3));
        using var gate = new ManualResetEventSlim();
        var threads = Enumerable.Range(0, options.Int("threads", 64)).Select(_ => new Thread(() =>
        {
            for (gate.Wait(); running(); Interlocked.Increment(ref thrown))
                Throwing.ThrowAndCatch(message);
        }, 256 << 10)).ToList();
        threads.ForEach(thread => thread.Start());
        gate.Set();
        for (int left = options.Int("gcs", 0); left > 0; left--)
        {
            Thread.Sleep(50);
            GC.Collect(0);
        }
        threads.ForEach(thread => thread.Join());
        return new Result { ["thrown"] = thrown, ["first"] = before + 1, ["last"] = GC.CollectionCount(0) };
    }
}
