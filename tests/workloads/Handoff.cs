using System.Runtime.CompilerServices;

namespace Workloads;

/// <summary>The thread "consumer" waits in Consume for each item that "producer" makes. count=10</summary>
sealed class Handoff : Scenario
{
    readonly SemaphoreSlim items = new(0);

    public override Result Run(Options options)
    {
        int count = options.Int("count", 10);
        var consumer = new Thread(() => Consume(count)) { Name = "consumer" };
        var producer = new Thread(() => Produce(count)) { Name = "producer" };
        consumer.Start();
        producer.Start();
        consumer.Join();
        producer.Join();
        return new Result();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    void Consume(int count)
    {
        for (int i = 0; i < count; i++)
            items.Wait();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    void Produce(int count)
    {
        for (int i = 0; i < count; i++)
        {
            Thread.Sleep(20);
            items.Release();
        }
    }
}
