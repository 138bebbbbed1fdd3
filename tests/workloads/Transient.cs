using System.Diagnostics;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;

namespace Workloads;

/// <summary>
/// In each round n, compiles a method Round{n}, runs it and has it unloaded. It is in a collectible
/// assembly, or else a dynamic method, whose addresses the next one takes.
/// rounds=20 collectible=false
/// </summary>
sealed class Transient : Scenario
{
    const long Steps = 10_000_000;

    public override Result Run(Options options)
    {
        // Without a tenant that stays, the heap of dynamic code would be given up in each round.
        var tenant = Alone("Tenant").CreateDelegate<Func<long, long>>();
        tenant(1);
        var ends = new List<long>();
        int unloaded = 0;
        for (int round = 0; round < options.Int("rounds", 20); round++)
        {
            WeakReference code = CompileAndCall($"Round{round}", options.Bool("collectible"));
            ends.Add(Stopwatch.GetTimestamp());
            // Each collection finalizes one more layer of what keeps the code alive.
            for (int i = 0; i < 4; i++)
            {
                GC.Collect();
                GC.WaitForPendingFinalizers();
            }
            unloaded += code.IsAlive ? 0 : 1;
        }
        GC.KeepAlive(tenant);
        return new Result { ["ends_ns"] = ends, ["unloaded"] = unloaded };
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static WeakReference CompileAndCall(string name, bool collectible)
    {
        MethodInfo method = collectible ? InAssembly(name) : Alone(name);
        Call(method.CreateDelegate<Func<long, long>>());
        return new WeakReference((object)method.DeclaringType ?? method, trackResurrection: true);
    }

    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.NoOptimization)]
    static long Call(Func<long, long> countDown) => countDown(Steps);

    static MethodInfo Alone(string name)
    {
        var method = new DynamicMethod(name, typeof(long), [typeof(long)]);
        EmitCountDown(method.GetILGenerator());
        return method;
    }

    static MethodInfo InAssembly(string name)
    {
        TypeBuilder type = AssemblyBuilder
            .DefineDynamicAssembly(new AssemblyName("Plugin"), AssemblyBuilderAccess.RunAndCollect)
            .DefineDynamicModule("Plugin")
            .DefineType("Plugin.Code", TypeAttributes.Public);
        const MethodAttributes Callable = MethodAttributes.Public | MethodAttributes.Static;
        EmitCountDown(type.DefineMethod(name, Callable, typeof(long), [typeof(long)]).GetILGenerator());
        return type.CreateType().GetMethod(name);
    }

    // do sum = sum * sum + steps; while (--steps != 0);
    static void EmitCountDown(ILGenerator il)
    {
        il.DeclareLocal(typeof(long));
        Label again = il.DefineLabel();
        il.MarkLabel(again);
        OpCode[] body =
        [
            OpCodes.Ldloc_0, OpCodes.Dup, OpCodes.Mul, OpCodes.Ldarg_0, OpCodes.Add, OpCodes.Stloc_0,
            OpCodes.Ldarg_0, OpCodes.Ldc_I4_1, OpCodes.Conv_I8, OpCodes.Sub, OpCodes.Dup,
        ];
        foreach (OpCode code in body)
            il.Emit(code);
        il.Emit(OpCodes.Starg_S, (byte)0);
        il.Emit(OpCodes.Brtrue, again);
        il.Emit(OpCodes.Ldloc_0);
        il.Emit(OpCodes.Ret);
    }
}
