using System.Collections;
using System.Diagnostics;
using System.Text;

namespace Workloads;

/// <summary>Something for a test to trace. Subclasses are found by their class name.</summary>
abstract class Scenario
{
    /// <summary>Set once the test has said "stop" or "quit".</summary>
    public static volatile bool Stopping;

    /// <summary>Runs once, before "ready".</summary>
    public virtual void Prepare(Options options) { }

    /// <summary>Runs on the main thread for each "go". The result is printed after "done".</summary>
    public abstract Result Run(Options options);

    /// <summary>Prints a line "WORD JSON", which a test can wait for.</summary>
    public static void Say(string word, Result result = null) =>
        Console.WriteLine($"{word} {result ?? new Result()}");

    /// <summary>Gives a function that is true until the time is up or the test says "stop".</summary>
    protected static Func<bool> For(double seconds)
    {
        var clock = Stopwatch.StartNew();
        bool begun = false; // On a busy machine a short time may be up before the first round.
        return () => !Stopping && (begun ? clock.Elapsed.TotalSeconds < seconds : begun = true);
    }
}

/// <summary>A scenario's NAME=VALUE arguments.</summary>
sealed class Options
{
    Dictionary<string, string> values = new();

    public Options With(string[] words)
    {
        var result = new Options { values = new(values) };
        foreach (string word in words)
        {
            string[] pair = word.Split('=', 2);
            result.values[pair[0]] = pair[1];
        }
        return result;
    }

    public string Text(string name, string fallback) => values.GetValueOrDefault(name, fallback);
    public int Int(string name, int fallback) => (int)Long(name, fallback);
    public long Long(string name, long fallback) => Text(name, null) is string text ? long.Parse(text) : fallback;
    public double Double(string name, double fallback) => Text(name, null) is string text ? double.Parse(text) : fallback;
    public bool Bool(string name, bool fallback = false) => Text(name, null) is string text ? text is "1" or "true" or "True" : fallback;
}

/// <summary>
/// A JSON object of numbers, strings, lists and further results. System.Text.Json would add
/// hundreds of compiled methods to every trace, and seconds to every start in the guest.
/// </summary>
sealed class Result : Dictionary<string, object>
{
    public override string ToString() => Append(new StringBuilder(), this).ToString();

    static StringBuilder Append(StringBuilder json, object value)
    {
        string separator = "";
        switch (value)
        {
            case null:
                return json.Append("null");
            case bool flag:
                return json.Append(flag ? "true" : "false");
            case string or Enum or Guid:
                json.Append('"');
                foreach (char c in value.ToString())
                    json.Append(c is < ' ' or > '~' or '"' or '\\' ? $"\\u{(int)c:x4}" : c);
                return json.Append('"');
            case IDictionary members:
                json.Append('{');
                foreach (DictionaryEntry member in members)
                {
                    Append(json.Append(separator), member.Key.ToString());
                    Append(json.Append(':'), member.Value);
                    separator = ",";
                }
                return json.Append('}');
            case IEnumerable items:
                json.Append('[');
                foreach (object item in items)
                {
                    Append(json.Append(separator), item);
                    separator = ",";
                }
                return json.Append(']');
            default:
                return json.Append(value);
        }
    }
}
