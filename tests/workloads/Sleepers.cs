namespace Workloads;

/// <summary>
/// Keeps many threads, and wakes them one after another.
/// threads=10 wakes=10000
/// </summary>
sealed class Sleepers : Scenario
{
    readonly List<SemaphoreSlim> alarms = new();
    readonly SemaphoreSlim awake = new(0);

    public override void Prepare(Options options)
    {
        const int StackSize = 256 * 1024;
        for (int left = options.Int("threads", 10); left > 0; left--)
        {
            var alarm = new SemaphoreSlim(0);
            alarms.Add(alarm);
            new Thread(() => Answer(alarm), StackSize) { IsBackground = true }.Start();
        }
    }

    void Answer(SemaphoreSlim alarm)
    {
        while (true)
        {
            alarm.Wait();
            awake.Release();
        }
    }

    public override Result Run(Options options)
    {
        int wakes = options.Int("wakes", 10000);
        for (int i = 0; i < wakes; i++)
        {
            alarms[i % alarms.Count].Release();
            awake.Wait();
        }
        return new Result { ["wakes"] = wakes };
    }
}
