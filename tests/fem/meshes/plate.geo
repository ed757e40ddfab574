// The other plate files are Gmsh 4.15's meshes of this, made with gmsh -2 plate.geo and:
// -format msh22, -bin, -save_all (plate_all*), or -format inp.
Point(1) = {0, 0, 0}; Point(2) = {1, 0, 0}; Point(3) = {3, 0, 0};
Point(4) = {3, 1, 0}; Point(5) = {1, 1, 0}; Point(6) = {0, 1, 0};
Point(7) = {9, 9, 9}; // No cell uses it.
Line(1) = {1, 2}; Line(2) = {2, 3}; Line(3) = {3, 4}; Line(4) = {4, 5};
Line(5) = {5, 6}; Line(6) = {6, 1}; Line(7) = {2, 5};
Curve Loop(1) = {1, 7, 5, 6}; Plane Surface(1) = {1};
Curve Loop(2) = {2, 3, 4, -7}; Plane Surface(2) = {2};
Physical Surface("steel", 1) = {1};
Physical Surface("plate", 2) = {1, 2};
Physical Surface(7) = {2};
Physical Curve("left", 1) = {6};
Physical Curve("right", 2) = {3};
Physical Curve("ends", 3) = {3, 6};
Physical Curve("seam", 4) = {7};
Physical Point("sensor", 1) = {7};
Mesh.MeshSizeMin = 1;
