namespace Workloads;

/// <summary>A toy shop that computes, allocates and keeps a growing cache. seconds=3</summary>
sealed class Demo : Scenario
{
    sealed record Order(int Id, string Customer, double[] Prices);

    readonly Dictionary<int, Order> cache = new();

    public override Result Run(Options options)
    {
        int orders = 0;
        double revenue = 0;
        for (var running = For(options.Double("seconds", 3)); running(); orders++)
        {
            Order order = TakeOrder(orders);
            revenue += Price(order);
            cache[orders % 200_000] = order;
        }
        return new Result { ["orders"] = orders, ["revenue"] = Math.Round(revenue) };
    }

    static Order TakeOrder(int id) => new(id, $"customer {id % 1000}", new double[20 + id % 20]);

    static double Price(Order order)
    {
        for (int i = 0; i < order.Prices.Length; i++)
            order.Prices[i] = Math.Pow(1.01, (order.Id + i) % 100);
        Array.Sort(order.Prices);
        return order.Prices.Sum();
    }
}
