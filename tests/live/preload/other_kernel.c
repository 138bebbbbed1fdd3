// Makes uname() tell of another kernel: OTHER_RELEASE and OTHER_VERSION.
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

int uname(struct utsname *name)
{
	int result = (int)syscall(SYS_uname, name);
	const char *release = getenv("OTHER_RELEASE"), *version = getenv("OTHER_VERSION");
	if (release && version) {
		snprintf(name->release, sizeof(name->release), "%s", release);
		snprintf(name->version, sizeof(name->version), "%s", version);
	}
	return result;
}
