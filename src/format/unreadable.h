/*
 * unreadable.h
 *		How a reader gives up on bytes that it cannot read.
 *
 * Normally that is an error.  But where damage is news to act on, the reader goes
 * straight back to its caller.  No error is raised then, so none is caught: that would
 * need a subtransaction, which a parallel query cannot start before PostgreSQL 17.
 */
#ifndef CED_UNREADABLE_H
#define CED_UNREADABLE_H

/* The parts are those of an error.  "detail" and "hint" may be NULL. */
extern void ced_unreadable(int sqlstate, const char *message, const char *detail, const char *hint)
	__attribute__((noreturn));

/* Raises ERRCODE_DATA_CORRUPTED.  "detail" is a sentence. */
extern void ced_damaged(const char *name, const char *detail) __attribute__((noreturn));

/*
 * Calls "read", and returns what made the bytes unreadable, or NULL.  It may acquire
 * nothing but memory and segment files.  Every real error passes through.
 */
extern char *ced_find_damage(void (*read)(void *), void *argument);

#endif
