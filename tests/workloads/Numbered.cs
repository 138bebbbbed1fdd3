using System.Diagnostics;
using System.Diagnostics.Tracing;

namespace Workloads;

/// <summary>
/// Writes Braid-Numbered/Number events, each with its number and Stopwatch.GetTimestamp().
/// Numbers start at 0 and go on from run to run. count=1000 per_second=0 (0: flat out)
/// </summary>
sealed class Numbered : Scenario
{
    [EventSource(Name = "Braid-Numbered")]
    sealed class Source : EventSource
    {
        [Event(1)]
        public void Number(long number, long timestamp) => WriteEvent(1, number, timestamp);
    }

    readonly Source source = new();
    long next;

    public override Result Run(Options options)
    {
        long first = next, count = options.Long("count", 1000);
        double perSecond = options.Double("per_second", 0);
        var clock = Stopwatch.StartNew();
        while (next - first < count && !Stopping)
        {
            if (perSecond > 0 && next - first > clock.Elapsed.TotalSeconds * perSecond)
                Thread.Sleep(1);
            else
                source.Number(next++, Stopwatch.GetTimestamp());
        }
        return new Result
        {
            ["first"] = first,
            ["count"] = next - first,
            ["enabled"] = source.IsEnabled(),
            ["seconds"] = clock.Elapsed.TotalSeconds,
        };
    }
}
