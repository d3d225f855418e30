//! Topics, publishing, positions and cursors.
