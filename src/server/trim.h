/*
 * trim.h
 *		Gives freed memory back to the system.
 */
#ifndef CED_TRIM_H
#define CED_TRIM_H

extern void ced_trim_init(void);

/* For work that may take much memory.  The next commit gives it back, if that is due. */
extern void ced_trim_at_commit(void);

#endif
