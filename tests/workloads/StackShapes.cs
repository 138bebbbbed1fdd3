using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Workloads;

/// <summary>
/// Runs stacks whose every caller is known, one shape after the other. seconds=0.3 for each.
/// </summary>
sealed class StackShapes : Scenario
{
    const MethodImplOptions Optimized =
        MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization;

    static Func<bool> running;
    static long sink;

    public override Result Run(Options options)
    {
        foreach (var shape in new Action[] { Frameless, Deep, Replaced, Native, Handler, Fault })
        {
            running = For(options.Double("seconds", 0.3));
            shape();
        }
        return new Result { ["sink"] = sink };
    }

    // So little happens in these that most samples fall in prologues and epilogues, and the JIT
    // gives the inner two no frame pointer.
    [MethodImpl(Optimized)]
    static void Frameless()
    {
        while (running())
            for (int i = 0; i < 20_000; i++)
                sink += Framed(i);
    }

    [MethodImpl(Optimized)]
    static long Framed(long x) => Unframed(x) + Unframed(x + 1) + Unframed(x + 2) + 1;

    [MethodImpl(Optimized)]
    static long Unframed(long x) => Tiny(x) + x;

    [MethodImpl(Optimized)]
    static long Tiny(long x) => x * 3;

    [MethodImpl(Optimized)]
    static void Deep() => sink += Descend(300);

    [MethodImpl(Optimized)]
    static long Descend(int remaining)
    {
        Span<long> padding = stackalloc long[16];
        padding[remaining % 16] = remaining > 1 ? Descend(remaining - 1) : Spin();
        return padding[0];
    }

    [MethodImpl(Optimized)]
    static long Spin()
    {
        long sum = 0;
        while (running())
            for (int i = 0; i < 50_000; i++)
                sum = sum * 31 + i;
        return sum;
    }

    // Starts unoptimized. From .NET 7 on, optimized code takes over in the middle of the loop.
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Replaced()
    {
        while (running())
            for (int i = 0; i < 50_000; i++)
                sink += Tiny(i);
    }

    delegate int Comparison(IntPtr left, IntPtr right);

    [DllImport("libc")]
    static extern void qsort(int[] items, nint count, nint size, Comparison compare);

    [MethodImpl(Optimized)]
    static void Native()
    {
        qsort(new int[2], 2, sizeof(int), Compare);
        sink++;
    }

    [MethodImpl(Optimized)]
    static int Compare(IntPtr left, IntPtr right) => (int)(Spin() & 1);

    [MethodImpl(Optimized)]
    static void Handler()
    {
        try
        {
            throw new InvalidOperationException();
        }
        catch (InvalidOperationException)
        {
            sink += Spin();
        }
    }

    // The processor raises this one, and the runtime fakes a frame for its signal.
    [MethodImpl(Optimized)]
    static void Fault()
    {
        try
        {
            sink += First(null);
        }
        catch (NullReferenceException)
        {
            sink += Spin();
        }
    }

    [MethodImpl(Optimized)]
    static long First(long[] items) => items[0];
}
