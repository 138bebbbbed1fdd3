using System.Diagnostics.Metrics;
using System.Diagnostics.Tracing;

namespace Workloads;

/// <summary>
/// Has a gauge in the Meter Braid.Slow whose first reading says "collecting", takes a while, and
/// then makes an EventSource, as the runtime's own first collection does. Waits for its end.
/// </summary>
sealed class SlowMeter : Scenario
{
    readonly Meter meter = new("Braid.Slow");
    readonly ManualResetEventSlim collected = new();

    int Read()
    {
        if (!collected.IsSet)
        {
            Say("collecting");
            Thread.Sleep(400);
            new EventSource("Braid-Late").Dispose();
            collected.Set();
        }
        return 1;
    }

    public override void Prepare(Options options) => meter.CreateObservableGauge("slow", Read);

    public override Result Run(Options options) => new() { ["collected"] = collected.Wait(5000) };
}
