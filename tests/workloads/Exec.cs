using System.Runtime.InteropServices;

namespace Workloads;

/// <summary>Replaces the process with another program. command=PATH,ARGUMENT,...</summary>
sealed class Exec : Scenario
{
    [DllImport("libc", SetLastError = true)]
    static extern int execv(string path, string[] arguments);

    public override Result Run(Options options)
    {
        string[] words = options.Text("command", "").Split(',');
        execv(words[0], [.. words, null]);
        return new Result { ["errno"] = Marshal.GetLastWin32Error() };
    }
}
