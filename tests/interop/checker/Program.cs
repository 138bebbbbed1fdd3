// What Microsoft's TraceEvent makes of a trace, as one line of JSON for each file.
//
//   Checker [--select PROVIDER/EVENT]... [--thread-time] FILE...
//   Checker --speed FILE...

using System.Diagnostics;
using System.Text.Json;
using Microsoft.Diagnostics.Tracing;
using Microsoft.Diagnostics.Tracing.Etlx;

var selections = new List<string>();
var files = new List<string>();
bool speed = false, threadTime = false;
for (int i = 0; i < args.Length; i++)
{
    switch (args[i])
    {
        case "--select": selections.Add(args[++i]); break;
        case "--thread-time": threadTime = true; break;
        case "--speed": speed = true; break;
        default: files.Add(args[i]); break;
    }
}

var json = new JsonSerializerOptions
{
    PropertyNamingPolicy = JsonNamingPolicy.SnakeCaseLower,
    NumberHandling = System.Text.Json.Serialization.JsonNumberHandling.AllowNamedFloatingPointLiterals,
};
foreach (string file in files)
{
    try
    {
        Console.WriteLine(JsonSerializer.Serialize(speed ? Read(file) : Convert(file), json));
    }
    catch (Exception failure)
    {
        Console.WriteLine(JsonSerializer.Serialize(new { Error = failure.ToString() }, json));
    }
}

object Read(string file)
{
    long events = 0;
    var clock = Stopwatch.StartNew();
    using var source = new EventPipeEventSource(file);
    source.AllEvents += _ => events++;
    source.Process();
    return new { Events = events, Lost = source.EventsLost, Seconds = clock.Elapsed.TotalSeconds };
}

object Convert(string file)
{
    DirectoryInfo directory = Directory.CreateTempSubdirectory("checker");
    try
    {
        string etlx = Path.Combine(directory.FullName, "trace.etlx");
        using var log = new TraceLog(TraceLog.CreateFromEventPipeDataFile(file, etlx));
        var views = new Views(log);
        return new
        {
            Events = log.EventCount,
            Lost = log.EventsLost,
            DurationMs = log.SessionDuration.TotalMilliseconds,
            Counts = views.Counts(),
            Processes = views.Processes(),
            CpuStacks = views.CpuStacks(),
            Gcs = views.Gcs(),
            Selected = views.Selected(selections),
            ThreadTime = threadTime ? views.ThreadTime() : null,
        };
    }
    finally
    {
        directory.Delete(recursive: true);
    }
}
