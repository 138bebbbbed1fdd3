// run_code: runs code that is not its own, as each line of its input says, and answers "done {}".
//   file OFFSET PATH   the loop that a test has put into a file
//   generate NAME      a loop in anonymous memory that its perf map names, one page further on
//   replace NAME       the same, but in the first page again
//   again              the loop in the first page
//   native             C++ and Rust functions of its own, and the kernel's
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define PAGE 4096L
#define PAGES 16
#define CPU_TIME (CLOCKS_PER_SEC / 20)

typedef void loop(long turns);
static const char loop_code[] = "\x48\xff\xcf\x75\xfb\xc3"; // 1: dec %rdi; jnz 1b; ret

static void cplusplus(long turns) __asm__("_ZN4shop4Cart3addEl");
static void rust(long turns) __asm__("_RNvNtCs1234_4shop4cart5total");

static __attribute__((noinline, used)) void cplusplus(long turns)
{
	for (volatile long left = turns; left; left--)
		continue;
}

static __attribute__((noinline, used)) void rust(long turns)
{
	for (volatile long done = 0; done < turns; done++)
		continue;
}

static void read_zeros(__attribute__((unused)) long turns)
{
	static char zeros[1 << 20];
	int fd = open("/dev/zero", O_RDONLY);
	if (read(fd, zeros, sizeof(zeros)) < 0)
		abort();
	close(fd);
}

static void run(loop *code)
{
	for (clock_t end = clock() + CPU_TIME; clock() < end;)
		code(1000000);
}

static void run_file(const char *words)
{
	char *path;
	long offset = strtol(words, &path, 0);
	int fd = open(path + 1, O_RDONLY);
	char *code = mmap(NULL, offset + PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
	close(fd);
	run((loop *)(code + offset));
}

static void generate(char *page, const char *name)
{
	char path[64];
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	memcpy(page, loop_code, sizeof(loop_code));
	FILE *map = fopen(path, "a");
	fprintf(map, "%lx %zx %s\n", (unsigned long)page, sizeof(loop_code), name);
	fclose(map);
}

int main(void)
{
	char *pages = mmap(NULL, PAGES * PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	setlinebuf(stdout);
	printf("ready {\"pid\": %d}\n", getpid());
	int used = 0;
	for (char line[4096]; fgets(line, sizeof(line), stdin) && used < PAGES; puts("done {}")) {
		line[strcspn(line, "\n")] = 0;
		char *words = line;
		const char *verb = strsep(&words, " ");
		if (strcmp(verb, "file") == 0) {
			run_file(words);
		} else if (strcmp(verb, "native") == 0) {
			run(cplusplus);
			run(rust);
			run(read_zeros);
		} else if (strcmp(verb, "again") == 0) {
			run((loop *)pages);
		} else if (words) {
			char *page = strcmp(verb, "replace") == 0 ? pages : pages + PAGE * used++;
			generate(page, words);
			run((loop *)page);
		} else {
			break;
		}
	}
	return 0;
}
