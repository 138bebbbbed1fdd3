namespace Workloads;

/// <summary>Sleeps. seconds=1</summary>
sealed class Idle : Scenario
{
    public override Result Run(Options options)
    {
        for (var running = For(options.Double("seconds", 1)); running();)
            Thread.Sleep(20);
        return new Result();
    }
}
