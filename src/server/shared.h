/*
 * shared.h
 *		Areas of shared memory, one for each module that needs one.
 */
#ifndef CED_SHARED_H
#define CED_SHARED_H

#include "storage/spin.h"

/*
 * Call while the library is preloaded.  The area is a struct that starts with a
 * slock_t and is otherwise zeroed; its address is stored through "pointer".
 */
extern void ced_shared_request(const char *name, size_t size, void *pointer);

#endif
