using System.Diagnostics.Metrics;
using System.Diagnostics.Tracing;

namespace Workloads;

/// <summary>
/// Publishes steady values through the EventSource Braid-Counters and the Meter Braid.Meter.
/// seconds=60
/// </summary>
sealed class Counters : Scenario
{
    readonly EventSource source = new("Braid-Counters");
    readonly Meter meter = new("Braid.Meter");
    readonly List<object> instruments = new();
    Histogram<int> latency;

    static double Seconds => System.Diagnostics.Stopwatch.GetTimestamp() / 1e9;

    public override void Prepare(Options options)
    {
        instruments.Add(new PollingCounter("level", source, () => 42) { DisplayName = "Level", DisplayUnits = "m" });
        instruments.Add(new IncrementingPollingCounter("flow", source, () => 100 * Seconds));
        meter.CreateObservableGauge("depth", () => new Measurement<double>(7.5, new KeyValuePair<string, object>("queue", "in")), "items");
        meter.CreateObservableCounter("sales", () => 100 * Seconds);
        latency = meter.CreateHistogram<int>("latency", "ms");
    }

    public override Result Run(Options options)
    {
        for (var running = For(options.Double("seconds", 60)); running(); Thread.Sleep(10))
        {
            for (int i = 0; i < 10; i++)
                latency.Record(i == 0 ? 512 : 8);
        }
        return new Result();
    }
}
