using System.Diagnostics;
using System.IO.MemoryMappedFiles;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Workloads;

/// <summary>
/// Takes `mb` MiB in `seconds`, a MiB at a time, and with free=1 gives all back at the end.
/// how=hglobal|library|file|managed mb=200 seconds=0 free=0 block_kb=1024 library=PATH
/// With churn_mb=N, another thread touches and frees that much over and over meanwhile.
/// </summary>
sealed unsafe class Growth : Scenario
{
    const int MiB = 1 << 20;
    static readonly List<object> Kept = new();
    static volatile bool churning;

    public override Result Run(Options options)
    {
        int total = options.Int("mb", 200), block = options.Int("block_kb", 1024) << 10;
        var undo = new List<Action>();
        Action step = options.Text("how", "hglobal") switch
        {
            "hglobal" => () => LeakHGlobal(block, undo),
            "library" => () => LeakThroughLibrary(options.Text("library", null), undo),
            "file" => () => LeakFileView(undo),
            "managed" => () => LeakObjects(undo),
            string other => throw new ArgumentException(other),
        };
        churning = true;
        double churnNs = 0;
        var churner = new Thread(() => churnNs = Churn(options.Int("churn_mb", 0) * MiB));
        churner.Start();
        var clock = Stopwatch.StartNew();
        for (int done = 1; done <= total && !Stopping; done++)
        {
            step();
            double early = options.Double("seconds", 0) * done / total - clock.Elapsed.TotalSeconds;
            Thread.Sleep(TimeSpan.FromSeconds(Math.Max(early, 0)));
        }
        churning = false;
        churner.Join();
        if (options.Bool("free"))
            undo.ForEach(action => action());
        Kept.Add(undo);
        return new Result { ["ns_a_churned_page"] = churnNs };
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static double Churn(int size)
    {
        var clock = Stopwatch.StartNew();
        long pages = 0;
        for (; size > 0 && churning; pages += size / 4096)
        {
            IntPtr memory = Marshal.AllocHGlobal(size);
            for (int at = 0; at < size; at += 4096)
                ((byte*)memory)[at] = 1;
            Marshal.FreeHGlobal(memory);
        }
        return clock.Elapsed.TotalMilliseconds * 1e6 / Math.Max(pages, 1);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void LeakHGlobal(int block, List<Action> undo)
    {
        for (int taken = 0; taken < MiB; taken += block)
        {
            IntPtr memory = Marshal.AllocHGlobal(block);
            new Span<byte>((void*)memory, block).Fill(1);
            undo.Add(() => Marshal.FreeHGlobal(memory));
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void LeakThroughLibrary(string path, List<Action> undo)
    {
        IntPtr library = NativeLibrary.Load(path);
        var open = (delegate* unmanaged<nuint, IntPtr>)NativeLibrary.GetExport(library, "picture_open");
        IntPtr close = NativeLibrary.GetExport(library, "picture_close"), picture = open(MiB);
        undo.Add(() => ((delegate* unmanaged<IntPtr, void>)close)(picture));
    }

    static MemoryMappedFile file;
    static long mapped;

    /// <summary>Writes the file that how=file maps, of `file_mb` MiB.</summary>
    public override void Prepare(Options options)
    {
        if (options.Int("file_mb", 0) is not (> 0 and int size))
            return;
        var stream = new FileStream(Path.GetTempFileName(), FileMode.Open, FileAccess.ReadWrite,
            FileShare.None, 0, FileOptions.DeleteOnClose);
        for (var bytes = new byte[MiB]; size > 0; size--)
            stream.Write(bytes);
        file = MemoryMappedFile.CreateFromFile(stream, null, 0, MemoryMappedFileAccess.Read,
            HandleInheritability.None, false);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void LeakFileView(List<Action> undo)
    {
        var view = file.CreateViewAccessor(mapped, MiB, MemoryMappedFileAccess.Read);
        mapped += MiB;
        for (int at = 0; at < MiB; at += 4096)
            view.ReadByte(at);
        undo.Add(view.Dispose);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void LeakObjects(List<Action> undo)
    {
        var objects = new List<byte[]>();
        for (int i = 0; i < 1024; i++)
            objects.Add(new byte[1000]);
        undo.Add(objects.Clear);
    }
}

/// <summary>
/// Threads take turns to malloc `mb` MiB and free all but the last block, so that each arena keeps
/// what it has had. threads=14 mb=16 seconds=3
/// </summary>
sealed unsafe class Arenas : Scenario
{
    const int Block = 32 << 10;

    public override Result Run(Options options)
    {
        int threads = options.Int("threads", 14);
        for (int i = 0; i < threads; i++)
        {
            new Thread(() => Work(options.Int("mb", 16))) { IsBackground = true }.Start();
            Thread.Sleep(TimeSpan.FromSeconds(options.Double("seconds", 3) / threads));
        }
        return new Result();
    }

    static void Work(int megabytes)
    {
        var blocks = new IntPtr[(megabytes << 20) / Block];
        for (int i = 0; i < blocks.Length; i++)
            new Span<byte>((void*)(blocks[i] = Marshal.AllocHGlobal(Block)), Block).Fill(1);
        foreach (IntPtr block in blocks.OrderBy(address => (long)address).SkipLast(1))
            Marshal.FreeHGlobal(block);
        Thread.Sleep(Timeout.Infinite);
    }
}

/// <summary>Maps and unmaps memory over and over, and tells the longest turn. seconds=1</summary>
sealed class Mapping : Scenario
{
    public override Result Run(Options options)
    {
        long longest = 0;
        for (var running = For(options.Double("seconds", 1)); running();)
        {
            long began = Stopwatch.GetTimestamp();
            Marshal.FreeHGlobal(Marshal.AllocHGlobal(64 << 20));
            longest = Math.Max(longest, Stopwatch.GetTimestamp() - began);
        }
        return new Result { ["longest_ms"] = 1000.0 * longest / Stopwatch.Frequency };
    }
}
