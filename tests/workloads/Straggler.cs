using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Workloads;

/// <summary>
/// Forces collections while another thread is in a native call that the GC must wait for.
/// count=5 megabytes=256 nap_ms=0 (if set, the call sleeps instead of filling memory)
/// </summary>
sealed class Straggler : Scenario
{
    [DllImport("libc"), SuppressGCTransition]
    static extern IntPtr memset(IntPtr start, int value, nuint size);

    [DllImport("libc"), SuppressGCTransition]
    static extern int pthread_mutex_timedlock(long[] mutex, long[] deadline);

    [DllImport("libc")]
    static extern int gettid();

    IntPtr memory;
    nuint size;
    int fills;

    public override void Prepare(Options options)
    {
        size = (nuint)options.Long("megabytes", 256) << 20;
        memory = Marshal.AllocHGlobal((nint)size);
        FillMemory();
    }

    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization)]
    void FillMemory() => fills += memset(memory, 1, size) == memory ? 1 : 0;

    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization)]
    static int Nap(int milliseconds)
    {
        // The signal that asks a thread to stop would end a plain sleep.
        long at = DateTimeOffset.UtcNow.ToUnixTimeMilliseconds() + milliseconds;
        long[] mutex = new long[8], deadline = { at / 1000, at % 1000 * 1_000_000 };
        return pthread_mutex_timedlock(mutex, deadline) + pthread_mutex_timedlock(mutex, deadline);
    }

    public override Result Run(Options options)
    {
        int count = options.Int("count", 5), nap = options.Int("nap_ms", 0), tid = 0;
        using var start = new SemaphoreSlim(0);
        using var begun = new SemaphoreSlim(0);
        using var done = new SemaphoreSlim(0);
        var late = new Thread(() =>
        {
            tid = gettid();
            for (int i = 0; i < count; i++)
            {
                start.Wait();
                begun.Release();
                if (nap > 0)
                    Nap(nap);
                else
                    FillMemory();
                done.Release();
            }
        }) { Name = "late" };
        late.Start();
        for (int i = 0; i < count; i++)
        {
            start.Release();
            begun.Wait();
            Thread.Sleep(2);
            GC.Collect(0);
            done.Wait();
        }
        late.Join();
        return new Result { ["tid"] = tid, ["fills"] = fills };
    }
}
