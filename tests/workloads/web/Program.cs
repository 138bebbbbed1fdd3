// An ASP.NET Core service on a free loopback port. Prints "ready JSON" with its url, and ends on
// "quit" or at the end of its input.

var builder = WebApplication.CreateBuilder(args);
builder.Logging.ClearProviders();
builder.WebHost.UseUrls("http://127.0.0.1:0");
var app = builder.Build();

long orders = 0;
app.MapGet("/", () => "ok");
app.MapGet("/orders/{id:int}", (int id) =>
{
    Interlocked.Increment(ref orders);
    return Order.Make(id);
});
app.MapGet("/fail", IResult () => throw new InvalidOperationException("asked to fail"));
app.MapGet("/slow", (int sleep, int spin) =>
{
    Thread.Sleep(sleep);
    for (long end = Environment.TickCount64 + spin; Environment.TickCount64 < end;) { }
    return "done";
});
app.MapGet("/thumbnail", () => Thumbnails.Render());
app.MapGet("/stats", () => new
{
    Orders = Interlocked.Read(ref orders),
    Gcs = GC.CollectionCount(0),
    PauseMs = GC.GetTotalPauseDuration().TotalMilliseconds,
});

await app.StartAsync();
Console.WriteLine($$"""ready {"pid": {{Environment.ProcessId}}, "url": "{{app.Urls.First()}}"}""");
new Thread(() =>
{
    while (Console.ReadLine() is not (null or "quit")) { }
    app.Lifetime.StopApplication();
}) { IsBackground = true }.Start();
await app.WaitForShutdownAsync();

record Line(string Product, int Quantity, decimal Price);

record Order(int Id, Line[] Lines, decimal Total)
{
    public static Order Make(int id)
    {
        Line[] lines = [.. Enumerable.Range(1, 20).Select(i => new Line($"product-{id + i}", i, i * 1.25m))];
        return new Order(id, lines, lines.Sum(line => line.Quantity * line.Price));
    }
}

static class Thumbnails
{
    /// <summary>Leaks a MiB of native memory.</summary>
    [System.Runtime.CompilerServices.MethodImpl(System.Runtime.CompilerServices.MethodImplOptions.NoInlining)]
    public static unsafe int Render()
    {
        var pixels = new Span<byte>(System.Runtime.InteropServices.NativeMemory.Alloc(1 << 20), 1 << 20);
        pixels.Fill(0x7f);
        return pixels.Length;
    }
}
