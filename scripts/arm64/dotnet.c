// The `dotnet` program, which no pack has. All of its work is done by libhostfxr.
int hostfxr_main(int argc, char **argv);

int main(int argc, char **argv)
{
	return hostfxr_main(argc, argv);
}
