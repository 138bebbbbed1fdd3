namespace Workloads;

/// <summary>Reports the median pause of forced collections, by the runtime's own clock. live_mb=0</summary>
sealed class TimedGcs : Scenario
{
    readonly Gcs heap = new();

    public override void Prepare(Options options) => heap.Prepare(options);

    static double MedianPauseMs(int generation, int count)
    {
        var pauses = new double[count];
        for (int i = 0; i < count; i++)
        {
            GC.Collect(generation, GCCollectionMode.Forced, blocking: true);
            pauses[i] = GC.GetGCMemoryInfo().PauseDurations[0].TotalMilliseconds;
        }
        Array.Sort(pauses);
        return pauses[count / 2];
    }

    public override Result Run(Options options) =>
        new() { ["gen2_ms"] = MedianPauseMs(2, 9), ["gen0_ms"] = MedianPauseMs(0, 101) };
}
