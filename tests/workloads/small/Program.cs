// The program for the NativeAOT and single-file builds. It speaks the workloads' protocol, and
// forces five collections for each "go".

Console.WriteLine($$"""ready {"pid": {{Environment.ProcessId}}}""");
while (Console.ReadLine() is string line && line != "quit")
{
    if (!line.StartsWith("go"))
        continue;
    int before = GC.CollectionCount(0);
    for (int i = 0; i < 5; i++)
        GC.Collect();
    Console.WriteLine($$"""done {"gcs": {{GC.CollectionCount(0) - before}}}""");
}
