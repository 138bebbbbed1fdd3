using System.Diagnostics;
using System.Runtime.CompilerServices;

namespace Workloads;

/// <summary>
/// Does one thing as fast as it can, three times in four from Often and else from Seldom.
/// kind=exceptions|contention|allocations|switches seconds=5 depth=10 size=100
/// threads=1 (8 for contention) rate=0 (a second, for each thread; 0 is no limit)
/// </summary>
sealed class Storm : Scenario
{
    const int SliceMs = 100;
    static readonly object Gate = new();
    static readonly AutoResetEvent There = new(false), Back = new(false);
    static object kept;
    static long waitedTicks;
    static int size;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Often(string kind)
    {
        Once(kind);
        kept = null; // Else it would be a tail call.
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Seldom(string kind)
    {
        Once(kind);
        kept = null;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Once(string kind)
    {
        switch (kind)
        {
            case "exceptions":
                try
                {
                    throw new TimeoutException("again");
                }
                catch (TimeoutException)
                {
                }
                break;
            case "contention":
                long before = Stopwatch.GetTimestamp();
                lock (Gate)
                {
                    waitedTicks += Stopwatch.GetTimestamp() - before;
                    // The holder sleeps for a moment, so nobody gets the lock by spinning.
                    There.Set();
                    Back.WaitOne();
                }
                break;
            case "allocations":
                kept = new byte[size];
                break;
            default:
                There.Set();
                Back.WaitOne();
                break;
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Descend(int depth, Action action)
    {
        if (depth > 0)
            return Descend(depth - 1, action) + 1;
        action();
        return 0;
    }

    public override void Prepare(Options options)
    {
        new Thread(() =>
        {
            while (There.WaitOne())
                Back.Set();
        }) { IsBackground = true, Name = "echo" }.Start();
    }

    public override Result Run(Options options)
    {
        string kind = options.Text("kind", "exceptions");
        var counts = new long[16 * options.Int("threads", kind == "contention" ? 8 : 1)];
        long waitsBefore = Monitor.LockContentionCount, bytesBefore = GC.GetTotalAllocatedBytes();
        waitedTicks = 0;
        size = options.Int("size", 100);
        bool over = false;
        int rate = options.Int("rate", 0);
        var clock = Stopwatch.StartNew();
        var threads = Enumerable.Range(0, counts.Length / 16).Select(number => new Thread(() =>
            Descend(options.Int("depth", 10), () =>
            {
                for (ref long count = ref counts[16 * number]; !Volatile.Read(ref over); count++)
                {
                    if (rate > 0 && count > clock.Elapsed.TotalSeconds * rate)
                        Thread.Sleep(2);
                    if (count % 4 == 0)
                        Seldom(kind);
                    else
                        Often(kind);
                }
            })) { Name = "storm" }).ToList();
        threads.ForEach(thread => thread.Start());
        var rates = new List<long>();
        for (var running = For(options.Double("seconds", 5)); running();)
        {
            (long count, double at) = (counts.Sum(), clock.Elapsed.TotalSeconds);
            Thread.Sleep(SliceMs);
            rates.Add((long)((counts.Sum() - count) / (clock.Elapsed.TotalSeconds - at)));
        }
        Volatile.Write(ref over, true);
        threads.ForEach(thread => thread.Join());
        return new Result
        {
            ["count"] = counts.Sum(),
            ["seconds"] = clock.Elapsed.TotalSeconds,
            ["rates"] = rates,
            ["waits"] = Monitor.LockContentionCount - waitsBefore,
            ["waited_ns"] = waitedTicks * (1_000_000_000 / Stopwatch.Frequency),
            ["bytes"] = GC.GetTotalAllocatedBytes() - bytesBefore,
        };
    }
}
