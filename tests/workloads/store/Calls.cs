using Grpc.Core;
using Grpc.Net.Client;
using Microsoft.Data.SqlClient;
using Npgsql;

namespace Store;

sealed class Tax(string backend, string grpc)
{
    readonly HttpClient wide = new();
    readonly HttpClient narrow = new(new SocketsHttpHandler { MaxConnectionsPerServer = 1 });
    readonly Rates.RatesClient rates = new(GrpcChannel.ForAddress(grpc));

    public Task<string> Get(string path) => wide.GetStringAsync(backend + path);

    public Task<string> GetByOneConnection(string path) => narrow.GetStringAsync(backend + path);

    public async Task GetAsItComes(string path)
    {
        using var response = await wide.GetAsync(backend + path, HttpCompletionOption.ResponseHeadersRead);
        await response.Content.CopyToAsync(Stream.Null);
    }

    public static async Task<string> GetByNewConnection(string url)
    {
        var handler = new SocketsHttpHandler();
        handler.SslOptions.RemoteCertificateValidationCallback = (_, _, _, _) => true;
        using var client = new HttpClient(handler);
        return await client.GetStringAsync(url);
    }

    public async Task<int> Quote(int ms) => (await rates.QuoteAsync(new Delay { Ms = ms })).Ms;
}

sealed class RateService : Rates.RatesBase
{
    public override Task<Delay> Quote(Delay request, ServerCallContext context) =>
        Task.FromResult(new Delay { Ms = Timers.Nap(request.Ms) });
}

sealed class Lines(string connection)
{
    readonly NpgsqlDataSource wide = NpgsqlDataSource.Create(connection);
    readonly NpgsqlDataSource narrow = NpgsqlDataSource.Create(connection + ";Maximum Pool Size=1");

    static async Task<string> Ask(NpgsqlDataSource source, string sql)
    {
        await using var command = source.CreateCommand(sql);
        return (await command.ExecuteScalarAsync())?.ToString() ?? "";
    }

    static string Sleep(int ms) => $"SELECT pg_sleep({ms} / 1000.0) FROM orders WHERE note <> 'hunter2'";

    public Task<string> Seed() => Ask(wide, """
        CREATE TABLE IF NOT EXISTS orders AS SELECT 'first' AS note;
        CREATE TABLE IF NOT EXISTS lines AS SELECT generate_series(0, 999) AS id;
        CREATE INDEX IF NOT EXISTS by_id ON lines (id)
        """);

    public Task<string> One(int id) => Ask(wide, $"SELECT id FROM lines WHERE id = {id}");

    public Task<string> Slow(int ms) => Ask(wide, Sleep(ms));

    public Task<string> SlowByOneConnection(int ms) => Ask(narrow, Sleep(ms));

    public void SlowAndBlocking(int ms)
    {
        using var command = wide.CreateCommand(Sleep(ms));
        command.ExecuteScalar();
    }

    public async Task OneByOne(int count)
    {
        for (var id = 0; id < count; id++)
            await Ask(wide, $"SELECT id, pg_sleep(0.001) FROM lines WHERE id = {id}");
    }

    // It has no server, so the command fails between its two events.
    public static void AskSqlServer()
    {
        using var command = new SqlCommand("SELECT TOP 1 id FROM [dbo].[Users] WHERE pin = N'hunter2'", new SqlConnection());
        try { command.ExecuteReader(); } catch (InvalidOperationException) { }
    }
}
