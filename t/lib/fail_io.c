/*
 * fail_io.c
 *		An LD_PRELOAD library that fails chosen calls on ced_fdw's files.
 *
 * While the file $FAIL_IO_PLAN holds "first last errno", each call is recorded
 * in $FAIL_IO_CALLS, and those whose numbers lie from first to last fail.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A call's name, padded, and a newline */
#define RECORD_BYTES 8

static int
open_named_by(const char *variable, int flags)
{
	const char *path = getenv(variable);

	return path != NULL ? open(path, flags, 0600) : -1;
}

/* Counts from 1, over all the server's processes. */
static long
record_call(const char *name)
{
	int fd = open_named_by("FAIL_IO_CALLS", O_WRONLY | O_CREAT | O_APPEND);
	long number;

	if (fd < 0 || dprintf(fd, "%-*s\n", RECORD_BYTES - 1, name) != RECORD_BYTES)
		abort();
	number = lseek(fd, 0, SEEK_CUR) / RECORD_BYTES;
	close(fd);
	return number;
}

/* Sets errno if the call is to fail.  The server's paths are relative to its data directory. */
static bool
fails(const char *name, const char *path)
{
	char plan[64] = "";
	char *next = plan;
	int saved = errno;
	long number;
	long first;
	long last;
	int fd;

	if (strncmp(path, "ced_fdw", strlen("ced_fdw")) != 0)
		return false;
	fd = open_named_by("FAIL_IO_PLAN", O_RDONLY);
	errno = saved;
	if (fd < 0)
		return false;
	if (read(fd, plan, sizeof(plan) - 1) < 0)
		abort();
	close(fd);

	number = record_call(name);
	first = strtol(next, &next, 10);
	last = strtol(next, &next, 10);
	if (number < first || number > last)
		return false;
	errno = (int) strtol(next, &next, 10);
	return true;
}

static bool
fails_on_descriptor(const char *name, int fd)
{
	char link[64];
	char path[PATH_MAX] = "";
	char directory[PATH_MAX];
	size_t length;

	(void) snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (readlink(link, path, sizeof(path) - 1) < 0 || getcwd(directory, sizeof(directory)) == NULL)
		return false;
	length = strlen(directory);
	return strncmp(path, directory, length) == 0 && path[length] == '/' &&
		   fails(name, path + length + 1);
}

/* A write that fails leaves half its bytes. */
ssize_t
pwrite(int fd, const void *buf, size_t n, off_t offset)
{
	if (fails_on_descriptor("write", fd))
	{
		(void) syscall(SYS_pwrite64, fd, buf, n / 2, offset);
		return -1;
	}
	return syscall(SYS_pwrite64, fd, buf, n, offset);
}

int
fsync(int fd)
{
	return fails_on_descriptor("fsync", fd) ? -1 : (int) syscall(SYS_fsync, fd);
}

int
rename(const char *old, const char *new)
{
	return fails("rename", old) ? -1 : renameat(AT_FDCWD, old, AT_FDCWD, new);
}

int
mkdir(const char *path, mode_t mode)
{
	return fails("mkdir", path) ? -1 : mkdirat(AT_FDCWD, path, mode);
}
