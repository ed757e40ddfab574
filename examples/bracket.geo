// An L-shaped bracket with a bolt hole, in metres. Its mesh: gmsh -2 bracket.geo
SetFactory("OpenCASCADE");
Mesh.MeshSizeMax = 0.004;

Rectangle(1) = {0, 0, 0, 0.02, 0.08};
Rectangle(2) = {0.02, 0.05, 0, 0.08, 0.03};
Disk(3) = {0.085, 0.065, 0, 0.006};
BooleanDifference{ Surface{2}; Delete; }{ Surface{3}; Delete; }
BooleanFragments{ Surface{1, 2}; Delete; }{}

e = 1e-5;
Physical Surface("post") = {1};
Physical Surface("arm") = {2};
Physical Curve("foot") = Curve In BoundingBox{-e, -e, -e, 0.02 + e, e, e};
Physical Curve("hole") = Curve In BoundingBox{0.079 - e, 0.059 - e, -e, 0.091 + e, 0.071 + e, e};
