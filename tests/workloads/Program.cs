using System.Collections.Concurrent;

namespace Workloads;

/// <summary>
/// Workload [--controlled] SCENARIO [NAME=VALUE...]
///
/// Runs a scenario once and prints "done JSON". With --controlled it prints "ready JSON" and then
/// obeys lines on standard input: "go [SCENARIO] [NAME=VALUE...]" runs a scenario, "stop" asks the
/// one that runs to return, and "quit" or the end of the input ends the process.
/// </summary>
static class Program
{
    static readonly Dictionary<string, Scenario> Prepared = new();

    static int Main(string[] args)
    {
        bool controlled = args.Length > 0 && args[0] == "--controlled";
        string[] words = controlled ? args[1..] : args;
        if (words.Length == 0)
        {
            Console.Error.WriteLine("usage: Workload [--controlled] SCENARIO [NAME=VALUE...]");
            return 2;
        }
        var options = new Options().With(words[1..]);
        Scenario scenario = Prepare(words[0], options);
        if (controlled)
            Obey(scenario, options);
        else
            Scenario.Say("done", scenario.Run(options));
        return options.Int("exit", 0);
    }

    static Scenario Prepare(string name, Options options)
    {
        if (Prepared.TryGetValue(name, out Scenario scenario))
            return scenario;
        Type type = Array.Find(typeof(Program).Assembly.GetTypes(),
                               t => t.Name == name && t.IsSubclassOf(typeof(Scenario)))
            ?? throw new ArgumentException($"no scenario is named {name}");
        scenario = Prepared[name] = (Scenario)Activator.CreateInstance(type);
        scenario.Prepare(options);
        return scenario;
    }

    static void Obey(Scenario first, Options defaults)
    {
        var runs = new BlockingCollection<string[]>();
        new Thread(() => ReadCommands(runs)) { IsBackground = true, Name = "commands" }.Start();
        Scenario.Say("ready", new Result
        {
            ["pid"] = Environment.ProcessId,
            ["runtime"] = Environment.Version.ToString(),
        });
        foreach (string[] words in runs.GetConsumingEnumerable())
        {
            bool named = words.Length > 0 && !words[0].Contains('=');
            Options options = named ? new Options().With(words[1..]) : defaults.With(words);
            Scenario.Say("done", (named ? Prepare(words[0], options) : first).Run(options));
        }
    }

    static void ReadCommands(BlockingCollection<string[]> runs)
    {
        while (Console.ReadLine() is string line && line != "quit")
        {
            string[] words = line.Split(' ', StringSplitOptions.RemoveEmptyEntries);
            if (line == "stop")
            {
                Scenario.Stopping = true;
            }
            else if (words.Length > 0 && words[0] == "go")
            {
                Scenario.Stopping = false;
                runs.Add(words[1..]);
            }
        }
        Scenario.Stopping = true;
        runs.CompleteAdding();
    }
}
