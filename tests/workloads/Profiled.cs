using System.Runtime.CompilerServices;

namespace Workloads;

/// <summary>
/// Allocates three quarters of `mb` in Large and a quarter in Small, and has a new thread wait
/// `waits` times for a new lock that is held for 20 ms. mb=0 waits=0
/// </summary>
sealed class Profiled : Scenario
{
    static object kept;

    public override Result Run(Options options)
    {
        long bytes = GC.GetTotalAllocatedBytes(true), contentions = Monitor.LockContentionCount;
        for (int i = 0; i < options.Int("mb", 0) * 256; i++)
        {
            Large();
            Small();
        }
        for (int i = 0; i < options.Int("waits", 0); i++)
            Hold(new object());
        return new Result
        {
            ["bytes"] = GC.GetTotalAllocatedBytes(true) - bytes,
            ["contentions"] = Monitor.LockContentionCount - contentions,
        };
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Large() => kept = new byte[3048];

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Small() => kept = new int[250];

    static void Hold(object gate)
    {
        var waiter = new Thread(() => Queue(gate));
        lock (gate)
        {
            long before = Monitor.LockContentionCount;
            waiter.Start();
            while (Monitor.LockContentionCount == before)
                Thread.Sleep(1);
            Thread.Sleep(20);
        }
        waiter.Join();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Queue(object gate)
    {
        lock (gate)
            kept = gate;
    }
}
