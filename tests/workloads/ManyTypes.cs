using System.Diagnostics.Tracing;

namespace Workloads;

/// <summary>Writes Braid-Types events, each of a type that no other process has. count=100</summary>
sealed class ManyTypes : Scenario
{
    readonly EventSource source = new("Braid-Types");

    public override Result Run(Options options)
    {
        for (int left = options.Int("count", 100); left > 0; left--)
            source.Write($"Type{Environment.ProcessId}x{left}");
        return new Result { ["enabled"] = source.IsEnabled() };
    }
}
