using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Workloads;

/// <summary>
/// Keeps a known heap: `nodes` HeapNodes in a static array, each pointing at two earlier ones,
/// and one object behind each other kind of root. Each run adds `more` HeapLatecomers.
/// nodes=1000 ballast_mb=0 more=0
/// </summary>
sealed class Heap : Scenario
{
    public const string Marker = "a marker that a memory dump must hold";

    static HeapNode[] nodes;
    static readonly List<object> Kept = new();
    static readonly ConditionalWeakTable<HeapKey, HeapDependent> Table = new();

    public override void Prepare(Options options)
    {
        var random = new Random(1);
        nodes = new HeapNode[options.Int("nodes", 1000)];
        for (int i = 0; i < nodes.Length; i++)
            nodes[i] = new HeapNode(i > 0 ? nodes[i - 1] : null, nodes[random.Next(i)]);
        for (int megabytes = options.Int("ballast_mb", 0); megabytes > 0; megabytes--)
        {
            var ballast = new byte[1 << 20];
            random.NextBytes(ballast);
            Kept.Add(ballast);
        }
        var key = new HeapKey();
        Table.Add(key, new HeapDependent());
        Kept.AddRange(new object[] { key, new HeapBox<HeapKey[]>(), new HeapÜñí日本(), Marker.ToUpperInvariant() });
        GCHandle.Alloc(new HeapBehindHandle());
    }

    public override Result Run(Options options)
    {
        for (int more = options.Int("more", 0); more > 0; more--)
            Kept.Add(new HeapLatecomer());
        return new Result { ["gen2_gcs"] = GC.CollectionCount(2) };
    }
}

sealed class HeapNode(HeapNode previous, HeapNode other)
{
    public readonly HeapNode Previous = previous, Other = other;
}

sealed class HeapKey;
sealed class HeapDependent;
sealed class HeapBehindHandle;
sealed class HeapLatecomer;
sealed class HeapBox<T>;
sealed class HeapÜñí日本;
