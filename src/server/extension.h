/*
 * extension.h
 *		Keeps a database's SQL objects at the one version that the library serves.
 */
#ifndef CED_EXTENSION_H
#define CED_EXTENSION_H

/* The same as default_version in ced_fdw.control */
#define CED_VERSION "0.3"

/* The update's name in ced.jobs */
#define CED_UPDATE_JOB "update"

extern void ced_extension_init(void);

/* Raises an error that clients retry, if the objects have another version. */
extern void ced_extension_check(void);

/* False where the extension is not installed. */
extern bool ced_extension_is_outdated(void);

/* InvalidOid where it is not installed. */
extern Oid ced_extension_owner(void);

/* Whether the last attempt to update this database has come to nothing. */
extern bool ced_extension_is_stuck(void);

/* For a worker's transaction.  Returns false if another worker is at it. */
extern bool ced_extension_update(void);

#endif
