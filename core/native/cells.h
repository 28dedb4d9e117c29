/* A cell is one of a t-test's two classes in one of the two halves of the traces. */
#ifndef MASKLAB_CELLS_H
#define MASKLAB_CELLS_H

#define CELLS 4

#endif
