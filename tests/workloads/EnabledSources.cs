using System.Diagnostics.Tracing;

namespace Workloads;

/// <summary>Gives the names of the EventSources that a session has turned on.</summary>
sealed class EnabledSources : Scenario
{
    public override Result Run(Options options) => new()
    {
        ["sources"] = EventSource.GetSources().Where(source => source.IsEnabled()).Select(source => source.Name).ToList(),
    };
}
