using System.Diagnostics.Tracing;

namespace Workloads;

/// <summary>Gives the names of the EventSources that a session has turned on.</summary>
sealed class EnabledSources : Scenario
{
    public override Result Run(Options options)
    {
        Task.Run(() => { }).Wait(); // The source of tasks is made by the first.
        return new()
        {
            ["sources"] = EventSource.GetSources().Where(source => source.IsEnabled()).Select(source => source.Name).ToList(),
        };
    }
}
