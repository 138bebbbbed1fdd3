using System.Runtime.CompilerServices;

namespace Workloads;

/// <summary>Spends 70% of its CPU time in Seventy and 30% in Thirty. seconds=1</summary>
sealed class CpuSplit : Scenario
{
    const MethodImplOptions OwnOptimizedFrame =
        MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization;

    public override Result Run(Options options)
    {
        ulong state = 1;
        long rounds = 0;
        for (var running = For(options.Double("seconds", 1)); running(); rounds++)
            state = Thirty(Seventy(state));
        return new Result { ["rounds"] = rounds, ["state"] = state };
    }

    [MethodImpl(OwnOptimizedFrame)]
    static ulong Seventy(ulong state) => Stir(state, 70_000);

    [MethodImpl(OwnOptimizedFrame)]
    static ulong Thirty(ulong state) => Stir(state, 30_000);

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    static ulong Stir(ulong state, int steps)
    {
        for (int i = 0; i < steps; i++)
            state = (state ^ (state >> 29)) * 6364136223846793005 + 1;
        return state;
    }
}
