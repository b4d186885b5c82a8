/*
 * synced_copy.c
 *		An LD_PRELOAD library that keeps what a disk would hold after a power cut.
 *
 * Each fsync() below the working directory saves, in $SYNCED_COPY, a file's bytes
 * or a directory's names.  The copy is named by the path, with "%" for "/".
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

static void
copy(const char *source, int to)
{
	DIR *directory = opendir(source);
	int from;

	if (directory != NULL)
	{
		for (const struct dirent *entry; (entry = readdir(directory)) != NULL;)
			dprintf(to, "%s\n", entry->d_name);
		closedir(directory);
		return;
	}
	from = open(source, O_RDONLY);
	if (from < 0)
		abort();
	while (sendfile(to, from, NULL, INT_MAX) > 0)
		;
	close(from);
}

int
fsync(int fd)
{
	char link[64];
	char path[PATH_MAX] = "";
	char root[PATH_MAX];
	char name[2 * PATH_MAX];
	char unfinished[PATH_MAX];
	const char *folder = getenv("SYNCED_COPY");
	int to;

	(void) snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (folder == NULL || readlink(link, path, sizeof(path) - 1) < 0 ||
		getcwd(root, sizeof(root)) == NULL || strncmp(path, root, strlen(root)) != 0)
		return 0;
	for (char *slash; (slash = strchr(path, '/')) != NULL;)
		*slash = '%';
	(void) snprintf(name, sizeof(name), "%s/data%s", folder, path + strlen(root));
	(void) snprintf(unfinished, sizeof(unfinished), "%s/%d", folder, getpid());
	to = open(unfinished, O_WRONLY | O_CREAT | O_TRUNC, 0600);
	if (to < 0)
		abort();
	copy(link, to);
	close(to);
	return rename(unfinished, name);
}
