using System.Runtime;

namespace Workloads;

/// <summary>
/// Forces collections and reports the numbers of all that happened meanwhile, forced or not.
/// count=10 generation=2 live_mb=0 (kept alive, so that pauses last) sleep_ms=0
/// </summary>
sealed class Gcs : Scenario
{
    readonly List<object[]> live = new();

    public override void Prepare(Options options)
    {
        const int ObjectsInOneMegabyte = 32768;
        for (int megabytes = options.Int("live_mb", 0); megabytes > 0; megabytes--)
        {
            var objects = new object[ObjectsInOneMegabyte];
            for (int i = 0; i < objects.Length; i++)
                objects[i] = new object();
            live.Add(objects);
        }
    }

    public override Result Run(Options options)
    {
        int before = GC.CollectionCount(0);
        for (int left = options.Int("count", 10); left > 0 && !Stopping; left--)
        {
            GC.Collect(options.Int("generation", 2), GCCollectionMode.Forced, blocking: true);
            Thread.Sleep(options.Int("sleep_ms", 0));
        }
        int after = GC.CollectionCount(0);
        return new Result
        {
            ["gcs"] = after - before,
            ["first"] = before + 1,
            ["last"] = after,
            ["server"] = GCSettings.IsServerGC,
        };
    }
}
