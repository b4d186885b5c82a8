/*
 * operations.h
 *		The table of scalar operations.
 */
#ifndef CED_OPERATIONS_H
#define CED_OPERATIONS_H

#include "engine/computed.h"

/* NULL for columns, constants, the operations that choose a value, and unknown ones. */
extern const CedOperation *ced_operation(Ced__Expr__Op op);

#endif
