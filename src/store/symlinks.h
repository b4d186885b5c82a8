/*
 * symlinks.h
 *		Keeps segment files from behind symbolic links, which base backups skip.
 */
#ifndef CED_SYMLINKS_H
#define CED_SYMLINKS_H

/* Raises an error if a directory, or one between it and the data directory, is a link. */
extern void ced_symlinks_refuse(const char *file);

/* Warns of each link at or below a path in the data directory. */
extern void ced_symlinks_warn(const char *path);

#endif
