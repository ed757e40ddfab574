// A quarter of a tube, of volume 3π/4. The other tube files are Gmsh 4.15's meshes of it, made with
// gmsh -3 -order 2 -bin tube.geo and -setnumber hexahedra 1, or also -setnumber incomplete 1.
DefineConstant[hexahedra = 0, incomplete = 0];
Point(1) = {1, 0, 0}; Point(2) = {2, 0, 0}; Line(1) = {1, 2};
Transfinite Curve{1} = 2;
If (hexahedra)
  base[] = Extrude {0, 0, 1} {Curve{1}; Layers{1}; Recombine;};
  body[] = Extrude {{0, 0, 1}, {0, 0, 0}, Pi / 2} {Surface{base[1]}; Layers{3}; Recombine;};
Else
  base[] = Extrude {0, 0, 1} {Curve{1}; Layers{1};};
  body[] = Extrude {{0, 0, 1}, {0, 0, 0}, Pi / 2} {Surface{base[1]}; Layers{3};};
EndIf
Physical Volume("tube") = {body[1]};
Physical Surface("start") = {base[1]};
Physical Surface("outside") = {body[3]};
Mesh.SecondOrderIncomplete = incomplete;
