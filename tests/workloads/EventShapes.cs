using System.Diagnostics.Tracing;

namespace Workloads;

/// <summary>
/// Writes one Braid-Shapes event of each shape, and causes runtime events of several kinds.
/// text_chars=10 (the length of the Text event's string)
/// </summary>
sealed class EventShapes : Scenario
{
    static readonly Guid Activity = new("11111111-2222-3333-4444-555555555555");

    [EventSource(Name = "Braid-Shapes")]
    sealed class Source : EventSource
    {
        [Event(1)]
        public void Text(string text) => WriteEvent(1, text);

        [Event(2, Version = 3)]
        public void Mixed(int count, double ratio, bool flag, Guid id) => WriteEvent(2, count, ratio, flag, id);
    }

    readonly Source source = new();
    readonly EventSource selfDescribing = new("Braid-Described", EventSourceSettings.EtwSelfDescribingEventFormat);

    public override Result Run(Options options)
    {
        EventSource.SetCurrentThreadActivityId(Activity);
        source.Text(new string('x', options.Int("text_chars", 10)));
        source.Mixed(-7, 0.25, true, Activity);
        selfDescribing.Write("Order", new { Item = "tea", Cups = 2 });
        EventSource.SetCurrentThreadActivityId(Guid.Empty);
        Throwing.ThrowAndCatch(new string('m', options.Int("text_chars", 10)));
        GC.Collect();
        return new Result { ["gc"] = GC.CollectionCount(0) };
    }
}
