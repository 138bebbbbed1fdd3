// A service with a route for each cause of a slow request. Prints "ready JSON" with its urls, and
// ends on "quit" or at the end of its input.
//
//   --backend URL, --grpc URL   another instance, for its outgoing calls; /proxy/* goes there too
//   --database CONNECTION       PostgreSQL
//   --threads N                 the least that the pool starts without delay
//   --log true                  warnings, on the console
//   --listen true               to DiagnosticSource, with a spec of its own
//   --certificate FILE --key FILE

using System.Diagnostics;
using System.Security.Cryptography.X509Certificates;
using Microsoft.AspNetCore.Server.Kestrel.Core;
using Store;

var builder = WebApplication.CreateBuilder(args);
var settings = builder.Configuration;
builder.Logging.ClearProviders();
if (settings["log"] != null)
    builder.Logging.AddConsole().SetMinimumLevel(LogLevel.Warning);
builder.WebHost.ConfigureKestrel(kestrel =>
{
    var loopback = System.Net.IPAddress.Loopback;
    kestrel.Listen(loopback, 0);
    kestrel.Listen(loopback, 0, port => port.Protocols = HttpProtocols.Http2);
    if (settings["certificate"] is { } file)
        kestrel.Listen(loopback, 0, port => port.UseHttps(X509Certificate2.CreateFromPemFile(file, settings["key"])));
});
builder.Services.AddGrpc();
builder.Services.AddHttpForwarder();
if (settings["threads"] is { } threads)
    ThreadPool.SetMinThreads(int.Parse(threads), 1);
var app = builder.Build();
var backend = settings["backend"] ?? "http://127.0.0.1:1";
var tax = new Tax(backend, settings["grpc"] ?? backend);
var lines = new Lines(settings["database"] ?? "Host=127.0.0.1;Port=1");
var stock = new Stock();
var listener = settings["listen"] == null ? null : new Listener();

long served = 0;
app.Use((context, next) =>
{
    Interlocked.Increment(ref served);
    return next(context);
});
app.MapGet("/served", () => Interlocked.Read(ref served));
app.MapGet("/empty", () => "");
app.MapGet("/headers", (HttpRequest request) =>
    $"{Activity.Current?.Recorded} {string.Join(' ', request.Headers.Keys.Order())}");
app.MapGet("/headers/sent", () => tax.Get("/headers"));
app.MapGet("/poll/{ms}", Timers.Poll);
app.MapGet("/missing", () => Results.NotFound());
app.MapGet("/never", Timers.AwaitForever);

app.MapGet("/compute/{ms}", Prices.Compute);
app.MapGet("/allocate/{count}", Prices.Allocate);
app.MapGet("/throw/{count}", Prices.Parse);
app.MapGet("/collect", Prices.Collect);
app.MapGet("/sleep/{ms}", Timers.Nap);
app.MapGet("/timer/{ms}", Timers.Linger);
app.MapGet("/result/{ms}", Timers.WaitForResult);
app.MapGet("/fsync/{ms}", Journal.Commit);
app.MapGet("/recount/{ms}", stock.Recount);
app.MapGet("/reserve/{id}", stock.Reserve);

app.MapGet("/call/{ms}", (int ms) => tax.Get($"/poll/{ms}?token=hunter2"));
app.MapGet("/narrow/{ms}", (int ms) => tax.GetByOneConnection($"/poll/{ms}"));
app.MapGet("/body/{ms}", (int ms) => tax.GetAsItComes($"/trickle/{ms}"));
app.MapGet("/trickle/{ms}", async (int ms, HttpResponse response) =>
{
    await response.WriteAsync("first");
    await response.Body.FlushAsync();
    await Task.Delay(ms);
});
app.MapGet("/fresh", (string url) => Tax.GetByNewConnection(url));
app.MapGet("/quote/{ms}", tax.Quote);
app.MapGrpcService<RateService>();
app.MapForwarder("/proxy/{**rest}", backend, "/{**rest}");

app.MapGet("/seed", lines.Seed);
app.MapGet("/query/{id}", lines.One);
app.MapGet("/slow-query/{ms}", lines.Slow);
app.MapGet("/sync-query/{ms}", lines.SlowAndBlocking);
app.MapGet("/pooled-query/{ms}", lines.SlowByOneConnection);
app.MapGet("/cart/{count}", lines.OneByOne);
app.MapGet("/sql-server", Lines.AskSqlServer);

app.MapGet("/mixed", async () =>
{
    Prices.Compute(40);
    await Timers.Linger(60);
    await tax.Get("/poll/120");
    Timers.Nap(80);
});
app.MapGet("/all", () =>
    Task.WhenAll(Timers.Linger(100), Task.Run(() => Timers.Nap(150)), tax.Get("/poll/200")));
app.MapGet("/outlive", async () =>
{
    _ = Task.Run(() => Timers.Nap(300));
    _ = tax.Get("/poll/300");
    await Timers.Linger(100);
});
app.MapGet("/job/{ms}", Jobs.Enqueue);
app.MapGet("/handed-over/{ms}", Jobs.HandOver);
app.MapGet("/heard", () => listener?.Heard);

await app.StartAsync();
var urls = app.Urls.ToArray();
Console.WriteLine($$"""ready {"url": "{{urls[0]}}", "http2": "{{urls[1]}}", "https": "{{urls[^1]}}"}""");
while (Console.ReadLine() is { } line && line != "quit")
    continue;
