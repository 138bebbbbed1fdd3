using System.Runtime.CompilerServices;
using System.Runtime.Loader;

namespace Workloads;

/// <summary>
/// Each run leaks `count` more objects in the way that `kind` names. With fixed=1 it does the same
/// work, and follows the advice that a report gives for that kind.
/// kind=event|dictionary|timer|finalizer|context|weak_table|async|list|namesakes count=2000 fixed=0
/// </summary>
sealed class Leak : Scenario
{
    static readonly LeakBus Bus = new();
    static readonly Dictionary<int, LeakSession> Sessions = new();
    static readonly List<LeakKey> Keys = new();
    static readonly ConditionalWeakTable<LeakKey, LeakNote> Notes = new();
    static readonly TaskCompletionSource Reply = new();
    static readonly List<object> Plugins = new();
    static readonly List<object> Entries = new();
    static LeakLink head;

    public override Result Run(Options options)
    {
        Action<int, bool> leak = options.Text("kind", "event") switch
        {
            "event" => Subscribe,
            "dictionary" => Remember,
            "timer" => Poll,
            "finalizer" => Abandon,
            "context" => LoadPlugin,
            "weak_table" => Annotate,
            "async" => Await,
            "list" => (_, _) => head = new LeakLink(head),
            "namesakes" => AddEntries,
            string other => throw new ArgumentException($"no leak is named {other}"),
        };
        bool repaired = options.Bool("fixed");
        for (int i = 0, count = options.Int("count", 2000); i < count; i++)
            leak(i, repaired);
        // A context takes several collections to unload.
        for (int i = 0; repaired && i < 5; i++)
        {
            GC.Collect();
            GC.WaitForPendingFinalizers();
        }
        return new Result();
    }

    static void Subscribe(int number, bool repaired)
    {
        var cart = new LeakCart();
        Bus.PriceChanged += cart.Reprice;
        if (repaired)
            Bus.PriceChanged -= cart.Reprice;
    }

    static void Remember(int number, bool repaired)
    {
        Sessions[repaired ? number % 10 : Sessions.Count] = new LeakSession();
    }

    static void Poll(int number, bool repaired)
    {
        var poller = new LeakPoller();
        if (repaired)
            poller.Timer.Dispose();
    }

    static void Abandon(int number, bool repaired)
    {
        if (number == 0 && !repaired && !LeakBlocker.Entered.IsSet)
        {
            MakeBlocker();
            GC.Collect();
            LeakBlocker.Entered.Wait();
        }
        _ = new LeakHandle();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void MakeBlocker() => _ = new LeakBlocker();

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void LoadPlugin(int number, bool repaired)
    {
        var context = new LeakPluginContext();
        Type type = context.LoadFromAssemblyPath(typeof(Leak).Assembly.Location).GetType(typeof(LeakPlugin).FullName);
        object plugin = Activator.CreateInstance(type);
        if (!repaired)
            Plugins.Add(plugin);
        context.Unload();
    }

    static void Annotate(int number, bool repaired)
    {
        var key = new LeakKey();
        Notes.Add(key, new LeakNote());
        Keys.Add(key);
        if (repaired)
            Notes.Remove(key);
    }

    // Of two calls one waits, and one is complete but its task is kept. LogAsync waits every other time.
    static void Await(int number, bool repaired)
    {
        var answered = new TaskCompletionSource();
        Entries.Add(LeakCheckout.PayAsync(answered.Task));
        _ = LeakCheckout.PayAsync(repaired ? answered.Task : Reply.Task);
        LeakCheckout.LogAsync(repaired || number % 2 == 0 ? answered.Task : Reply.Task).AsTask();
        answered.SetResult();
    }

    static void AddEntries(int number, bool repaired) =>
        Entries.AddRange(new object[] { new LeakOrders.Entry(), new LeakUsers.Entry(), new LeakUsers.Entry() });
}

abstract class LeakPayload
{
    public readonly byte[] Bytes = new byte[1000];
}

sealed class LeakBus
{
    public event Action PriceChanged;

    public void Publish() => PriceChanged?.Invoke();
}

sealed class LeakCart : LeakPayload
{
    public void Reprice() { }
}

sealed class LeakSession : LeakPayload;
sealed class LeakNote : LeakPayload;
sealed class LeakKey;

sealed class LeakPoller : LeakPayload
{
    public readonly Timer Timer;

    public LeakPoller() => Timer = new Timer(Tick, null, TimeSpan.FromHours(1), TimeSpan.FromHours(1));

    void Tick(object state) { }
}

sealed class LeakBlocker
{
    public static readonly ManualResetEventSlim Entered = new();

    ~LeakBlocker()
    {
        Entered.Set();
        Thread.Sleep(Timeout.Infinite);
    }
}

sealed class LeakHandle : LeakPayload
{
    ~LeakHandle() => Bytes[0] = 1;
}

sealed class LeakPluginContext() : AssemblyLoadContext(isCollectible: true);

sealed class LeakPlugin
{
    static readonly byte[] Tables = new byte[200_000];

    public LeakPlugin() => Tables[0] = 1;
}

static class LeakCheckout
{
    public static async Task PayAsync(Task reply)
    {
        var session = new LeakSession();
        await reply;
        GC.KeepAlive(session);
    }

    [AsyncMethodBuilder(typeof(PoolingAsyncValueTaskMethodBuilder))]
    public static async ValueTask LogAsync(Task reply) => await reply;
}

sealed class LeakLink(LeakLink next)
{
    public readonly LeakLink Next = next;
}

static class LeakOrders
{
    public sealed class Entry;
}

static class LeakUsers
{
    public sealed class Entry;
}
