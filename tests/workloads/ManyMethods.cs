using System.Diagnostics;
using System.Reflection;
using System.Reflection.Emit;

namespace Workloads;

/// <summary>
/// Compiles many methods before "ready". A run throws from below the last of them, and then
/// measures for how long collections and compilations are held up. methods=1000 seconds=0
/// </summary>
sealed class ManyMethods : Scenario
{
    const int MethodsInAType = 100;

    Action<Action> last;

    public override void Prepare(Options options)
    {
        ModuleBuilder module = AssemblyBuilder
            .DefineDynamicAssembly(new AssemblyName("Generated"), AssemblyBuilderAccess.Run)
            .DefineDynamicModule("Generated");
        for (int made = 0; made < options.Int("methods", 1000); made += MethodsInAType)
        {
            TypeBuilder builder = module.DefineType($"Generated.Services.Type{made}", TypeAttributes.Public);
            for (int i = made; i < made + MethodsInAType; i++)
            {
                MethodBuilder method = builder.DefineMethod(
                    $"Method{i}", MethodAttributes.Public | MethodAttributes.Static, null, [typeof(Action)]);
                method.SetImplementationFlags(MethodImplAttributes.NoOptimization);
                EmitCall(method.GetILGenerator());
            }
            foreach (MethodInfo method in builder.CreateType().GetMethods(BindingFlags.Public | BindingFlags.Static))
                (last = method.CreateDelegate<Action<Action>>())(() => { });
        }
    }

    static void EmitCall(ILGenerator il)
    {
        il.Emit(OpCodes.Ldarg_0);
        il.Emit(OpCodes.Callvirt, typeof(Action).GetMethod("Invoke"));
        il.Emit(OpCodes.Ret);
    }

    static void Compile()
    {
        var method = new DynamicMethod("Fresh", null, [typeof(Action)]);
        EmitCall(method.GetILGenerator());
        method.CreateDelegate<Action<Action>>()(() => { });
    }

    static double LongestMs(Action step, double seconds)
    {
        double longest = 0;
        for (var running = For(seconds); running(); Thread.Sleep(5))
        {
            var clock = Stopwatch.StartNew();
            step();
            longest = Math.Max(longest, clock.Elapsed.TotalMilliseconds);
        }
        return longest;
    }

    public override Result Run(Options options)
    {
        last(() => Throwing.ThrowAndCatch("from generated code"));
        double seconds = options.Double("seconds", 0);
        Task<double> compiling = Task.Run(() => LongestMs(Compile, seconds));
        return new Result
        {
            ["last"] = last.Method.Name,
            ["longest_gc_ms"] = LongestMs(() => GC.Collect(0), seconds),
            ["longest_jit_ms"] = compiling.Result,
        };
    }
}
