using System.Diagnostics;
using System.Diagnostics.Tracing;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading.Channels;
using static System.Runtime.CompilerServices.MethodImplOptions;

namespace Store;

static class Prices
{
    static object[]? kept;

    [DllImport("libc")]
    static extern unsafe int clock_gettime(int clock, long* time);

    static unsafe double ThreadMilliseconds()
    {
        var time = stackalloc long[2];
        clock_gettime(3, time);
        return time[0] * 1e3 + time[1] / 1e6;
    }

    // Of CPU time, so that a quota or a neighbour makes it last longer.
    [MethodImpl(NoInlining)]
    public static long Compute(int ms)
    {
        long sum = 1;
        for (var end = ThreadMilliseconds() + ms; ThreadMilliseconds() < end;)
            for (var i = 0; i < 50_000; i++)
                sum = sum * 31 + i;
        return sum;
    }

    [MethodImpl(NoInlining)]
    public static int Allocate(int count)
    {
        kept = new object[count];
        for (var i = 0; i < count; i++)
            kept[i] = new object[] { new() };
        return count;
    }

    [MethodImpl(NoInlining)]
    public static void Parse(int count)
    {
        for (var i = 0; i < count; i++)
            try { int.Parse("x"); } catch (FormatException) { }
    }

    [MethodImpl(NoInlining)]
    public static int Collect()
    {
        GC.Collect();
        return kept?.Length ?? 0;
    }
}

static class Timers
{
    public static async Task Poll(int ms) => await Task.Delay(ms);

    public static async Task Linger(int ms) => await Task.Delay(ms);

    public static async Task AwaitForever() => await new TaskCompletionSource().Task;

    [MethodImpl(NoInlining)]
    public static int Nap(int ms)
    {
        Thread.Sleep(ms);
        return ms;
    }

    static async Task<int> Later(int ms)
    {
        await Task.Delay(ms);
        return ms;
    }

    [MethodImpl(NoInlining)]
    public static int WaitForResult(int ms) => Later(ms).Result + 1;
}

static class Journal
{
    static readonly byte[] Entry = new byte[1 << 20]; // Only waits of some length have stacks.

    [MethodImpl(NoInlining)]
    public static int Commit(int ms)
    {
        var path = Path.Join(Environment.GetEnvironmentVariable("JOURNAL"), Path.GetRandomFileName());
        using var file = new FileStream(path, FileMode.Create, FileAccess.Write,
            FileShare.None, 0, FileOptions.DeleteOnClose);
        for (var clock = Stopwatch.StartNew(); clock.ElapsedMilliseconds < ms;)
        {
            file.Position = 0;
            file.Write(Entry);
            file.Flush(flushToDisk: true);
        }
        return ms;
    }
}

sealed class Stock
{
    readonly object gate = new();
    int reserved;

    [MethodImpl(NoInlining)]
    public void Recount(int ms)
    {
        lock (gate)
            Thread.Sleep(ms);
    }

    [MethodImpl(NoInlining)]
    public int Reserve(int id)
    {
        lock (gate)
            return reserved += id;
    }
}

[EventSource(Name = "Store-Jobs")]
sealed class Jobs : EventSource
{
    static readonly Jobs Log = new();
    static readonly Channel<(int, TaskCompletionSource)> Queue =
        Channel.CreateUnbounded<(int, TaskCompletionSource)>();

    static Jobs()
    {
        using (ExecutionContext.SuppressFlow())
            _ = Task.Run(Work);
    }

    [Event(1)]
    public void InvoiceStart(string queue) => WriteEvent(1, queue);

    [Event(2)]
    public void InvoiceStop() => WriteEvent(2);

    public static void Enqueue(int ms) => Queue.Writer.TryWrite((ms, new()));

    public static async Task HandOver(int ms)
    {
        var done = new TaskCompletionSource();
        Queue.Writer.TryWrite((ms, done));
        await done.Task;
    }

    static async Task Work()
    {
        await foreach (var (ms, done) in Queue.Reader.ReadAllAsync())
        {
            Log.InvoiceStart("monthly");
            await Task.Yield();
            Timers.Nap(ms);
            Log.InvoiceStop();
            done.SetResult();
        }
    }
}

sealed class Listener : EventListener
{
    public int Heard;

    protected override void OnEventSourceCreated(EventSource source)
    {
        if (source.Name == "Microsoft-Diagnostics-DiagnosticSource")
            EnableEvents(source, EventLevel.Informational, (EventKeywords)0x802, new Dictionary<string, string?>
            {
                ["FilterAndPayloadSpecs"] = "Microsoft.AspNetCore/Microsoft.AspNetCore.Hosting.BeginRequest",
            });
    }

    protected override void OnEventWritten(EventWrittenEventArgs written)
    {
        if (written.EventName == "Event")
            Interlocked.Increment(ref Heard);
    }
}
